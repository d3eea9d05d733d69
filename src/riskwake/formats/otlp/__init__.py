"""Spans on the wire: OTLP's protobuf and JSON encodings."""
