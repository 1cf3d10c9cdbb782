#include "cli.h"

int main(void) { return CLI_BAD_INPUT; }
