"""The agent, which runs inside the job's Python (3.8 or later) under the name `rigvitals_agent`.

It imports nothing of rigvitals, and of the standard library little but what is built in: a module that it loaded would
take the place of one of the same name beside the job's script.
"""
