"""What people look at. `static/vendor/` holds uPlot 1.6.32 (MIT), unchanged from the npm package `uplot`."""
