"""The audit: is every record signed, and is every sequence number accounted for?"""
