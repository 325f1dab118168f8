"""Plans a study, runs what its store lacks, and writes its tables, through the contracts alone."""
