"""The parameters of each job type. The planner fills a spec with artifacts, and the job receives their paths."""
