// Prints the JSON Schemas that Zod makes of one booking, for each target that it has.
import { z } from "zod";

const guest = z.object({ name: z.string().min(1), email: z.email().optional() });
const booking = z.object({
  id: z.uuid(),
  day: z.iso.date(),
  start: z.iso.datetime({ offset: true }),
  room: z.enum(["single", "double"]),
  nights: z.int().positive(),
  note: z.string().nullable(),
  site: z.url().optional(),
  guests: z.array(guest),
  pay: z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("cash") }),
    z.object({ kind: z.literal("card"), last4: z.string().regex(/^(?!0000)\d{4}$/) }),
  ]),
});
const targets = ["draft-2020-12", "draft-7", "draft-4", "openapi-3.0"];
console.log(JSON.stringify(targets.map((target) => z.toJSONSchema(booking, { target }))));
