"""The words of the project as data. Imports nothing else of ours."""
