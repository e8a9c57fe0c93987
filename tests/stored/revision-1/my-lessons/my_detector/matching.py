"""My matching. Its exercise writes this file whenever it passes."""

def cells(x, y, columns, rows):
    c, r = int(x), int(y)
    near = [(c + (1 if x - c > 0.5 else -1), r), (c, r + (1 if y - r > 0.5 else -1))]
    near = [cell for cell, lean in zip(near, (x - c, y - r)) if lean != 0.5]
    return [(c, r)] + [(i, j) for i, j in near if 0 <= i < columns and 0 <= j < rows]


def positives(targets, anchors_pixels, stride, columns, rows):
    found = []
    for image, _, x, y, w, h in targets:
        x, y, w, h = x * columns, y * rows, w * columns, h * rows
        for a, (aw, ah) in enumerate(anchors_pixels / stride):
            if max(w / aw, aw / w, h / ah, ah / h) < 4:
                found += [(int(image), a, c, r, x - c, y - r) for c, r in cells(x, y, columns, rows)]
    return found


answer = positives
