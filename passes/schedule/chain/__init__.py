"""Plans a `vyre.chain`, such as attention, and writes it as a program on tiles that walks the columns."""
