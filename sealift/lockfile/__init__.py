"""`lock.yaml` and `vendor/`, which hold everything that `sealift lock` pins: their format, reader and writer."""
