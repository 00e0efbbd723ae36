"""Tables of points: CSV and TSV, TrackMate XML, GEFF and SWC."""
