"""What every layer needs: errors, settings and specs, progress, safe writing."""
