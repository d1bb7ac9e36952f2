// The clinic's server in Express, as written for Audact or ThunderPhone: it knows nothing of midcall.

import { createHmac, timingSafeEqual } from "node:crypto";

import express from "express";

const SECRET = process.env.CLINIC_SECRET;
if (!SECRET) throw new Error("set CLINIC_SECRET");
const TIMES = ["09:00", "11:30", "15:00"];

const app = express();
const bookings = [];

// The signature covers the bytes that came, so the body is parsed only after the check.
app.use(express.raw({ type: () => true }), (request, response, next) => {
  const audact = request.get("X-Signature");
  const signature = Buffer.from(audact ?? request.get("X-ThunderPhone-Signature") ?? "");
  const expected = Buffer.from(createHmac("sha256", SECRET).update(request.body ?? "").digest("hex"));
  if (signature.length !== expected.length || !timingSafeEqual(signature, expected)) {
    return response.status(401).json({ detail: "bad signature" });
  }
  if (request.method === "GET") request.args = request.query;
  else request.args = audact ? JSON.parse(request.body).args : JSON.parse(request.body);
  next();
});

function freeSlots(date) {
  const isFree = (slot) => !bookings.some((booking) => booking.slot === slot && !booking.cancelled);
  return TIMES.map((time) => `${date}T${time}`).filter(isFree);
}

const search = (request, response) => response.json({ slots: freeSlots(request.args.date) });
app.route("/appointments/search").get(search).post(search);

app.post("/appointments/book", (request, response) => {
  const { slot, name, phone = null } = request.args;
  if (!freeSlots(slot.slice(0, 10)).includes(slot)) {
    return response.status(409).json({ detail: "that slot is not free" });
  }
  const booking = { number: `A${bookings.length + 1}`, slot, name, phone, cancelled: false };
  bookings.push(booking);
  response.json({ booking });
});

app.post("/appointments/cancel", (request, response) => {
  const booking = bookings.find(({ number }) => number === request.args.number);
  if (!booking) return response.status(404).json({ detail: "no such booking" });
  booking.cancelled = true;
  response.json({ booking });
});

const server = app.listen(Number(process.env.PORT ?? 8000), "127.0.0.1", (error) => {
  if (error) throw error;
  console.error(`clinic running on http://127.0.0.1:${server.address().port}`);
});
