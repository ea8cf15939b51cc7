"""Uptake, threshold volumes and totals of lesions and regions."""
