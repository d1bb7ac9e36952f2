"""The clinic's server in FastAPI, as written for Audact or ThunderPhone: it knows nothing of midcall."""

import hmac
import os
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request

SECRET = os.environ["CLINIC_SECRET"].encode()
TIMES = ["09:00", "11:30", "15:00"]

app = FastAPI()
bookings: list[dict[str, Any]] = []


async def signed_arguments(request: Request) -> dict[str, Any]:
    audact = request.headers.get("X-Signature")
    signature = audact or request.headers.get("X-ThunderPhone-Signature", "")
    expected = hmac.new(SECRET, await request.body(), "sha256").hexdigest()
    if not hmac.compare_digest(signature.encode(), expected.encode()):
        raise HTTPException(401, "bad signature")
    if request.method == "GET":
        return dict(request.query_params)
    body = await request.json()
    return dict(body["args"] if audact else body)


Arguments = Annotated[dict[str, Any], Depends(signed_arguments)]


def free_slots(date: str) -> list[str]:
    taken = {booking["slot"] for booking in bookings if not booking["cancelled"]}
    return [slot for time in TIMES if (slot := f"{date}T{time}") not in taken]


@app.get("/appointments/search")
@app.post("/appointments/search")
async def search(arguments: Arguments) -> dict[str, Any]:
    return {"slots": free_slots(arguments["date"])}


@app.post("/appointments/book")
async def book(arguments: Arguments) -> dict[str, Any]:
    slot = arguments["slot"]
    if slot not in free_slots(slot[:10]):
        raise HTTPException(409, "that slot is not free")
    number = f"A{len(bookings) + 1}"
    name, phone = arguments["name"], arguments.get("phone")
    bookings.append({"number": number, "slot": slot, "name": name, "phone": phone, "cancelled": False})
    return {"booking": bookings[-1]}


@app.post("/appointments/cancel")
async def cancel(arguments: Arguments) -> dict[str, Any]:
    for booking in bookings:
        if booking["number"] == arguments["number"]:
            booking["cancelled"] = True
            return {"booking": booking}
    raise HTTPException(404, "no such booking")
