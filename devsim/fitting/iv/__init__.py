"""What a fit of any device to an I-V loop needs: a quick sweep, and starting values."""
