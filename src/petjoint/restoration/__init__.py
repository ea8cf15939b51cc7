"""Noise, uptake classes and denoising."""
