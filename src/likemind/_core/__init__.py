"""What every package uses: errors, settings, CSR matrices, threads and the kernel decorator."""
