"""What is believed: PyMC distributions and model builders."""
