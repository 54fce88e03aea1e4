"""One module per part of the library, each with `rows(data: Path | None) -> Iterator[Row]`."""
