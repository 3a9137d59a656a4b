"""Drops the debug sections of a Linux binary. They are five sixths of CPython, and few workstations have `strip`."""

import struct

_LITTLE_ENDIAN_64 = b"\x7fELF\x02\x01"
_SECTION = struct.Struct("<IIQQQQIIQQ")
_TYPE, _OFFSET, _SIZE = 1, 4, 5
_NO_BITS = 8


def strip_elf(content: bytes) -> bytes:
    """Keep every byte that is loaded, and the table of sections. Any other kind of file is returned as it is."""
    if not content.startswith(_LITTLE_ENDIAN_64):
        return content
    segments_at, sections_at = struct.unpack_from("<QQ", content, 32)
    segment_size, segment_count, _, section_count, names_index = struct.unpack_from("<5H", content, 54)
    loaded_end = max(
        sum(struct.unpack_from("<8xQ16xQ", content, segments_at + number * segment_size))
        for number in range(segment_count)
    )
    if sections_at < loaded_end:
        return content
    sections = [list(_SECTION.unpack_from(content, sections_at + n * _SECTION.size)) for n in range(section_count)]
    stripped = bytearray(content[:loaded_end])
    for number, section in enumerate(sections):
        start, end = section[_OFFSET], section[_OFFSET] + section[_SIZE]
        if number == names_index:
            section[_OFFSET] = len(stripped)
            stripped += content[start:end]
        elif end > loaded_end and section[_TYPE] != _NO_BITS:
            # Left as an inactive entry, because the others refer to each other by number.
            sections[number] = [0] * len(section)
    stripped += bytes(-len(stripped) % 8)
    struct.pack_into("<Q", stripped, 40, len(stripped))
    return bytes(stripped) + b"".join(_SECTION.pack(*section) for section in sections)
