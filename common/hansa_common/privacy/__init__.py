"""What may leave a party. Start with `gate`."""
