"""Which of RLlib's API stacks this project was generated for."""

IS_NEW_STACK = False
