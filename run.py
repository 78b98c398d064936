"""Entry point for the Redis evaluator. It plays the POLICY named in FLATLAND_KIT_POLICY."""

from reinforcement_learning.submission.redis_client import main

if __name__ == "__main__":
    main()
