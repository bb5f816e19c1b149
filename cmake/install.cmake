# What `cmake --install` puts beside the targets.
