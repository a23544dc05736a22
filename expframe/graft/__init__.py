"""Models that others saved, and that came without their code: finding, loading, cutting, importing and describing."""
