"""Schemas as Pydantic and Zod generate them load, and let through what their models would take."""

import json
import subprocess
from datetime import date, datetime
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, HttpUrl
from rig import ROOT


class Room(StrEnum):
    SINGLE = "single"
    DOUBLE = "double"


class Guest(BaseModel):
    name: Annotated[str, Field(min_length=1)]
    email: Annotated[str, Field(json_schema_extra={"format": "email"})] | None = None


class Cash(BaseModel):
    kind: Literal["cash"]


class Card(BaseModel):
    kind: Literal["card"]
    last4: Annotated[str, Field(pattern=r"^[1-9]\d{3}$")]


class Booking(BaseModel):
    id: UUID
    day: date
    start: datetime
    room: Room
    nights: Annotated[int, Field(gt=0)]
    note: str | None
    site: HttpUrl | None = None
    guests: list[Guest]
    pay: Annotated[Cash | Card, Field(discriminator="kind")]
    deposit: Annotated[Decimal, Field(max_digits=6, decimal_places=2)] = Decimal(0)
    # With this, the whole schema is one `$ref`.
    follows: "Booking | None" = None


GOOD = {
    "id": "5f1f0a52-7d39-4a0e-8c57-0d6f2b9e4c11",
    "day": "2031-01-07",
    "start": "2031-01-07T14:00:00-05:00",
    "room": "double",
    "nights": 2,
    "note": None,
    "guests": [{"name": "Sam", "email": "sam@mail.test"}],
    "pay": {"kind": "card", "last4": "4242"},
}
SLIPS = {
    "room": "Double",
    "nights": "2",
    "site": "",
    "guests": GOOD["guests"][0],
    "pay": {"kind": "Card", "last4": 4242},
}
WRONG = [
    {"id": "17"},
    {"day": "next Tuesday"},
    {"start": "3pm"},
    {"nights": 0},
    {"site": "our site"},
    {"guests": [{"name": "Sam", "email": "sam at mail dot test"}]},
    {"pay": {"kind": "card", "last4": "0000"}},
    {"colour": "red"},
]


def zod_schemas():
    return json.loads(subprocess.check_output(["node", ROOT / "tests/support/zod_schemas.js"]))


@pytest.mark.parametrize("generate", [lambda: [Booking.model_json_schema()], zod_schemas], ids=["pydantic", "zod"])
def test_a_generated_schema_passes_mends_and_refuses(tenant, endpoint, generate):
    for schema in generate():
        tenant.define({"name": "book", "url": endpoint.url, "profile": "plain", "parameters": schema})
        for given in (GOOD, GOOD | SLIPS):
            result = tenant.use("book", given)
            assert result["status"] == "ok", result["output"]
            assert endpoint.requests.pop().json() == GOOD
        for wrong in WRONG:
            error = tenant.use("book", GOOD | wrong)["error"]
            assert (error["code"], f"`{next(iter(wrong))}" in error["message"]) == ("invalid_arguments", True), error
        assert not endpoint.requests


def test_pydantic_s_decimal_pattern_holds(tenant, endpoint):
    tenant.define({"name": "book", "url": endpoint.url, "parameters": Booking.model_json_schema()})
    statuses = [tenant.use("book", GOOD | {"deposit": text})["status"] for text in ("12.50", "-")]
    assert statuses == ["ok", "error"]
