"""What every kernel needs: the vector type, the cache and the choice of back end."""
