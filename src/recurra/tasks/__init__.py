"""The jobs that Recurra trains models for, one package each."""
