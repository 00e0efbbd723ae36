"""The viewer's camera motion as keyframes: auto-rotate, auto-dolly and waypoint flights."""
