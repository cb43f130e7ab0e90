from capvar_cli.measures.sets.ranges import packaged_norms as packaged_norms
