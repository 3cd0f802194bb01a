import gc

gc.set_threshold(20_000, 20, 100)  # thousands of collected tests make a heap that is slow to search
