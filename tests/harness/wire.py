"""BigQuery's JSON for schemas, cells, parameters and errors."""

import datetime as dt

from .engine import Type

WIRE_TYPE = {"INT64": "INTEGER", "FLOAT64": "FLOAT", "BOOL": "BOOLEAN"}
PARSE = {"INT64": int, "TIMESTAMP": dt.datetime.fromisoformat}


class Refusal(Exception):
    def __init__(self, status: int, reason: str, message: str = "The request failed.") -> None:
        self.status, self.detail = status, {"reason": reason, "message": message, "domain": "global"}

    def body(self) -> dict:
        return {"error": {"code": self.status, "message": self.detail["message"], "errors": [self.detail]}}


def field(name: str, kind: Type) -> dict:
    return {"name": name, "type": WIRE_TYPE.get(kind, kind), "mode": "NULLABLE"}


def row(values: list) -> dict:
    texts = [json_text(value) for value in values]
    return {"f": [{"v": text} for text in texts]}


def json_text(value) -> str | None:
    if value is None:
        return None
    return str(value).lower() if isinstance(value, bool) else str(value)


def named_parameter(sent: dict) -> tuple:
    kind = sent["parameterType"]["type"]
    if kind == "ARRAY":
        return sent["name"], (["STRING"], [item["value"] for item in sent["parameterValue"]["arrayValues"]])
    return sent["name"], (kind, PARSE[kind](sent["parameterValue"]["value"]))
