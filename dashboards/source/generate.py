"""Writes the boards: python3 dashboards/source/generate.py [FOLDER]"""

import json
import pathlib
import sys

import exporter
import ingestion
import overview
import queries
import tables


def main() -> None:
    folder = pathlib.Path(sys.argv[1]) if sys.argv[1:] else pathlib.Path(__file__).parents[1]
    for module in (overview, tables, ingestion, queries, exporter):
        text = json.dumps(module.board(), indent=2, ensure_ascii=False)
        (folder / f"{module.__name__}.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
