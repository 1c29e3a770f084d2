"""The files of Haizea 1.0 and 1.1, translated into ours."""

HOME = "~/.haizea"
