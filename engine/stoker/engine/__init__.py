"""`Engine` and `Run`: what a program, the command, the API and the test kit all use."""
