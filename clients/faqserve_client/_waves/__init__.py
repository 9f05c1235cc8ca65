"""Running a wave of questions as one job outside this process, such as a program or a batch."""
