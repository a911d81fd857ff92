"""The GPUs' readings as samples, under our names and under those of dcgm-exporter."""
