"""The state machine that decides what runs where and when. It reads no clock and does no I/O."""
