"""Views turn results into documents. They compute nothing and know no file format."""
