import numpy as np

from labelwright.methods.crop_classifier import CropClassifier

CLASSES, WIDTH = 4, 32


def world(seed, classes):
    """Crops in clusters, and texts that point only roughly at them."""
    random = np.random.default_rng(seed)
    means = random.normal(size=(CLASSES, WIDTH))
    crops = (means[classes] + 1.5 * random.normal(size=(len(classes), WIDTH))).astype(np.float32)
    texts = 0.05 * np.vstack([means + 2 * random.normal(size=means.shape), np.zeros(WIDTH)])
    biases = np.append(np.zeros(CLASSES), -6)
    return CropClassifier(texts.astype(np.float32), biases.astype(np.float32), CLASSES), crops


def accuracies(classes):
    """Without and with the clusters, after eight labels, as the mean of five worlds."""
    found = []
    for seed in range(5):
        classifier, crops = world(seed, classes)
        allowed, folds = np.eye(CLASSES + 1)[classes[:8]], np.arange(8) % 3
        heads = classifier.trained(crops[:8], allowed, folds, 3, crops[:0])
        for own in (heads, classifier.clustered(heads, crops[:200])):
            shares, _ = CropClassifier(**vars(classifier) | {"heads": own}).shares(crops[200:], "")
            found.append((shares.argmax(axis=1) == classes[200:]).mean())
    return np.reshape(found, (-1, 2)).mean(axis=0)


def test_unreviewed_crops_improve_the_naming_of_crops_that_were_not_among_them():
    plain, clustered = accuracies(np.arange(600) % CLASSES)
    assert clustered > plain + 0.02


def test_clustering_does_not_take_the_classes_to_be_equally_common():
    classes = np.where(np.arange(600) % 15 == 0, np.arange(600) // 15 % CLASSES, 0)
    classes[:4] = range(CLASSES)
    plain, clustered = accuracies(classes)
    assert clustered >= plain


def test_a_handful_of_crops_changes_nothing():
    classes = np.arange(12) % CLASSES
    classifier, crops = world(0, classes)
    heads = classifier.trained(crops, np.eye(CLASSES + 1)[classes], classes % 3, 3, crops[:0])
    assert np.array_equal(classifier.clustered(heads, crops), heads)
