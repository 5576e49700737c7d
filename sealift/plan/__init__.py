"""The plan: every image and object of a stack, as plain data.

`model` defines it, `builder` validates a stack and computes its plan, `platform_steps`, `groups` and `pull_secrets`
compute the objects of single steps, `contract` what a stack exports, and `stack_references` what it needs from other
stacks.
"""
