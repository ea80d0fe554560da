"""The parts of Kubernetes' own objects that Muster reads.

Fields that are not declared are skipped while decoding, so a pod's environment never reaches memory.
"""
