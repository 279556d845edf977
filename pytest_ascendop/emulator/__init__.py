"""A model of an Ascend AI Core, from which the operators in ops/ are composed."""
