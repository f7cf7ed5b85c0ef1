"""The published TRK formula and its rivals, which replace a curve by its tangents."""
