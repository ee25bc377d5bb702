"""Files that a desktop, an archiver or a file system leaves in any folder that it touches."""

_NAMES = {
    *(".ds_store", "__macosx", ".appledouble", ".localized", "icon\r"),
    *(".spotlight-v100", ".fseventsd", ".trashes", ".temporaryitems"),
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin"),
    *(".directory", "@eadir"),  # KDE and Synology
}


def is_litter(name: str) -> bool:
    """For a file's name, or a relative path with `/`: all that lies in a folder of litter is litter too."""
    return any(
        part in _NAMES or part.startswith("._") or part.endswith(":zone.identifier") for part in name.lower().split("/")
    )
