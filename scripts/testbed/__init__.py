"""Controllers on the real server, with throttled drives and Garage behind a slow link."""
