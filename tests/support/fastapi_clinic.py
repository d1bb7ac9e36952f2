"""An ordinary FastAPI service that knows nothing of midcall. Each route answers with what it understood."""

from datetime import date
from enum import StrEnum
from typing import Annotated, Literal

from fastapi import Depends, FastAPI, Form, Header, HTTPException, Query, UploadFile
from fastapi.security import APIKeyQuery, HTTPBearer
from pydantic import BaseModel, Field

TOKEN = "the-clinics-token"
KEY = "the-clinics-key"


def signed_in(credentials: Annotated[object, Depends(HTTPBearer())]):
    if credentials.credentials != TOKEN:
        raise HTTPException(401)


SIGNED_IN = [Depends(signed_in)]
app = FastAPI(generate_unique_id_function=lambda route: route.name)


class Service(StrEnum):
    cleaning = "cleaning"
    filling = "filling"


class Person(BaseModel):
    name: str
    guardian: "Person | None" = None


class Card(BaseModel):
    kind: Literal["card"]
    last_digits: str = Field(pattern=r"^\d{4}$")


class Invoice(BaseModel):
    kind: Literal["invoice"]
    email: str


class Booking(BaseModel):
    id: str
    patient: Person
    payment: Card | Invoice = Field(discriminator="kind")
    note: str | None = "none given"
    labels: dict[str, int] = {}


@app.get("/slots", tags=["slots"], dependencies=SIGNED_IN)
def find_slots(day: date, service: Annotated[list[Service] | None, Query()] = None, urgent: bool = False):
    return {"day": day, "service": service, "urgent": urgent}


@app.put("/rooms/{id}/booking", dependencies=SIGNED_IN)
def book(id: int, booking: Booking, if_match: Annotated[str, Header()], notify: bool = False):
    return {"room": id, "booking": booking, "version": if_match, "notify": notify}


@app.post("/texts")
def send_text(
    to: Annotated[list[str], Form()],
    text: Annotated[str, Form()],
    key: Annotated[str, Depends(APIKeyQuery(name="key"))],
):
    return {"to": to, "text": text, "key_fits": key == KEY}


@app.delete("/patients/{name}/bookings", dependencies=SIGNED_IN)
def cancel(name: str, numbers: list[int]):
    return {"name": name, "numbers": numbers}


@app.post("/scans")
def upload_scan(scan: UploadFile):
    return {"name": scan.filename}
