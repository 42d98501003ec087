"""The placement paper's experiment: python -m benchmarks.paper JOBS.csv"""
