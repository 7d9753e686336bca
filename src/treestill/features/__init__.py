"""Words to feature ids."""
