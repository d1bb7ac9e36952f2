"""A stand-in for the clinic's practice software: an ordinary API, which knows nothing of calls or of midcall."""

import hmac
import itertools
import os
from datetime import UTC, date, datetime
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, Header, HTTPException

AUTHORIZATION = f"Bearer {os.environ['CLINIC_TOKEN']}".encode()
TIMES = ["15:00:00Z", "17:30:00Z", "21:00:00Z"]
PATIENTS = [{"id": 17, "first_name": "Ann", "born": "1980-03-04", "phone": "+15550100"}]

Record = dict[str, Any]
bookings: dict[str, Record] = {}
notes: list[Record] = []
numbers = itertools.count(1)


def check_token(authorization: Annotated[str, Header()] = "") -> None:
    if not hmac.compare_digest(authorization.encode(), AUTHORIZATION):
        raise HTTPException(401, "bad token")


app = FastAPI(dependencies=[Depends(check_token)])


@app.get("/patients")
async def find_patients(phone: str, born: str | None = None) -> Record:
    found = [patient for patient in PATIENTS if patient["phone"] == phone and born in (None, patient["born"])]
    return {"patients": found}


@app.get("/slots")
async def find_slots(date: date) -> Record:
    taken = {booking["start"] for booking in bookings.values()}
    return {"slots": [start for time in TIMES if (start := f"{date}T{time}") not in taken]}


@app.get("/patients/{patient}/bookings")
async def list_bookings(patient: int) -> Record:
    return {"bookings": [booking for booking in bookings.values() if booking["patient"] == patient]}


@app.post("/patients/{patient}/bookings", status_code=201)
async def book(patient: int, start: Annotated[str, Body(embed=True)]) -> Record:
    number = f"A{next(numbers)}"
    bookings[number] = {"number": number, "patient": patient, "start": start, "made": datetime.now(UTC)}
    return bookings[number]


@app.delete("/bookings/{number}", status_code=204)
async def cancel(number: str) -> None:
    if bookings.pop(number, None) is None:
        raise HTTPException(404, "no such booking")


@app.post("/notes", status_code=204)
async def add_note(note: Record) -> None:
    notes.append(note)


@app.get("/notes")
async def list_notes() -> Record:
    return {"notes": notes}
