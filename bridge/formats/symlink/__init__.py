"""Write symlink manifests, each of which lists the data files of one partition."""
