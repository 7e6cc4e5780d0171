"""A parsed metrics page."""

from prometheus_client.parser import text_string_to_metric_families


class Page:
    """Names may leave out `bigquery_quota_`, and labels select by equality ("" for absent)."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        assert len({(s.name, frozenset(s.labels.items())) for s in self.samples}) == len(self.samples), "duplicates"

    def select(self, name: str, quota: str | None = None, **labels: str) -> list:
        name = name if name.startswith(("bigquery_", "process_")) else f"bigquery_quota_{name}"
        labels |= {"quota": quota} if quota else {}
        return [s for s in self.samples if s.name == name and all(s.labels.get(k, "") == v for k, v in labels.items())]

    def value(self, name: str, quota: str | None = None, **labels: str) -> float | None:
        """The one matching sample's value, or None."""
        found = self.select(name, quota, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def by(self, label: str, name: str, quota: str | None = None, **labels: str) -> dict[str, float]:
        """Sums by one label."""
        sums: dict[str, float] = {}
        for sample in self.select(name, quota, **labels):
            key = sample.labels.get(label, "")
            sums[key] = sums.get(key, 0) + sample.value
        return sums

    def usage(self, quota: str, **labels: str) -> float | None:
        return self.value("usage", quota, **labels)

    def up(self, source: str, **labels: str) -> float | None:
        return self.value("bigquery_exporter_source_up", source=source, **labels)

    def readings(self) -> list[str]:
        """The lines that depend only on what BigQuery holds."""
        return [line for line in self.text.splitlines() if line.startswith("bigquery_") and "_exporter_" not in line]
