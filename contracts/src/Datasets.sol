// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Members} from "./Members.sol";
import {Budget, Cost, Seat} from "./Records.sol";

/// @title Data sets and their privacy budgets
/// @dev Only `_spend` raises spending, and it never lets it pass the limit.
abstract contract Datasets is Members {
    /// @dev A Budget in one storage slot.
    struct Batch {
        uint64 limitMu2;
        uint64 limitDelta;
        uint64 spentMu2;
        uint64 spentDelta;
    }

    struct Dataset {
        uint64 provider;
        uint32 version;
        bool withdrawn;
        bytes32 listing;
        mapping(uint32 batch => Batch) batches;
    }

    /// @dev Clients keep costs in signed 64-bit integers.
    uint64 private constant MAX_LIMIT = 2 ** 63 - 1;

    mapping(bytes32 id => Dataset) private _datasets;
    mapping(uint64 provider => mapping(string name => bool)) private _namesInUse;

    event DatasetRegistered(
        bytes32 indexed dataset,
        address indexed provider,
        string name,
        bytes32 listing,
        Cost limit,
        Cost spent,
        uint64 time
    );
    event DatasetAppended(bytes32 indexed dataset, bytes32 listing, Cost limit, Cost spent, uint64 time);
    event DatasetCharged(bytes32 indexed dataset, uint32 batch, Cost cost, uint64 time);
    event DatasetWithdrawn(bytes32 indexed dataset, uint64 time);

    /// @notice The data set {dataset} is already registered.
    error DatasetExists(bytes32 dataset);
    /// @notice This provider already has a data set named {name}. Append to it, or choose another name.
    error DatasetNameTaken(string name);
    /// @notice The data set {dataset} is not registered.
    error UnknownDataset(bytes32 dataset);
    /// @notice The data set {dataset} does not belong to {account}.
    error NotDatasetOwner(bytes32 dataset, address account);
    /// @notice The data set {dataset} was withdrawn by its owner.
    error WithdrawnDataset(bytes32 dataset);
    /// @notice The data set {dataset} has {version} batches, and the batches named are not among them.
    error UnknownBatch(bytes32 dataset, uint32 version);
    /// @notice A limit must be below 2^63 in each currency.
    error LimitTooHigh();
    /// @notice Batch {batch} of data set {dataset} has too little privacy budget: {left} is left, and {cost} is needed.
    error BudgetExceeded(bytes32 dataset, uint32 batch, Cost left, Cost cost);

    /// @notice Register a data set with its first batch.
    /// @param listing The hash of what the owner publishes about it.
    /// @param spent What these rows have already spent, such as for their profile or on another chain.
    function register(bytes32 id, string calldata name, bytes32 listing, Cost calldata limit, Cost calldata spent)
        external
    {
        uint64 provider = _requireRole(msg.sender, PROVIDER);
        _requireLength("name", bytes(name).length, 1, MAX_TEXT);
        if (_datasets[id].provider != 0) revert DatasetExists(id);
        if (_namesInUse[provider][name]) revert DatasetNameTaken(name);
        _namesInUse[provider][name] = true;
        _datasets[id].provider = provider;
        _addBatch(id, listing, limit, spent);
        emit DatasetRegistered(id, msg.sender, name, listing, limit, spent, clock());
    }

    /// @notice Add a batch of new rows, with a budget of its own.
    function append(bytes32 id, bytes32 listing, Cost calldata limit, Cost calldata spent) external {
        _requireOffered(id, msg.sender);
        _addBatch(id, listing, limit, spent);
        emit DatasetAppended(id, listing, limit, spent, clock());
    }

    /// @notice Add `cost` to what a batch has spent. Nothing takes it back.
    function charge(bytes32 id, uint32 batch, Cost calldata cost) external {
        uint32 version = _requireOwned(id, msg.sender).version;
        if (batch >= version) revert UnknownBatch(id, version);
        _spend(id, batch, cost);
        emit DatasetCharged(id, batch, cost, clock());
    }

    /// @notice Take a data set out of new jobs and cache hits, for good. Its history and name stay.
    function withdraw(bytes32 id) external {
        _requireOffered(id, msg.sender).withdrawn = true;
        emit DatasetWithdrawn(id, clock());
    }

    /// @notice A data set's state, with one budget a batch. An unknown one has none.
    function dataset(bytes32 id)
        external
        view
        returns (address owner_, bytes32 listing, bool withdrawn, Budget[] memory budgets)
    {
        Dataset storage entry = _datasets[id];
        budgets = new Budget[](entry.version);
        for (uint32 i = 0; i < budgets.length; ++i) {
            Batch memory batch = entry.batches[i];
            budgets[i] = Budget(Cost(batch.limitMu2, batch.limitDelta), Cost(batch.spentMu2, batch.spentDelta));
        }
        return (_addressOf(entry.provider), entry.listing, entry.withdrawn, budgets);
    }

    /// @dev Checks the seat, reserves `cost` on each of its batches, and returns its provider's number.
    function _reserve(Seat calldata seat, Cost calldata cost) internal returns (uint64) {
        Dataset storage entry = _requireOffered(seat.dataset, seat.provider);
        if (seat.firstBatch >= seat.version || seat.version > entry.version) {
            revert UnknownBatch(seat.dataset, entry.version);
        }
        for (uint32 i = seat.firstBatch; i < seat.version; ++i) {
            _spend(seat.dataset, i, cost);
        }
        return entry.provider;
    }

    function _free(Seat calldata seat, Cost memory unspent) internal {
        for (uint32 i = seat.firstBatch; i < seat.version; ++i) {
            Batch storage batch = _datasets[seat.dataset].batches[i];
            batch.spentMu2 -= unspent.mu2;
            batch.spentDelta -= unspent.delta;
        }
    }

    function _addBatch(bytes32 id, bytes32 listing, Cost calldata limit, Cost calldata spent) private {
        if (limit.mu2 > MAX_LIMIT || limit.delta > MAX_LIMIT) revert LimitTooHigh();
        Dataset storage entry = _datasets[id];
        uint32 batch = entry.version++;
        entry.listing = listing;
        entry.batches[batch] = Batch(limit.mu2, limit.delta, 0, 0);
        _spend(id, batch, spent);
    }

    function _spend(bytes32 id, uint32 index, Cost calldata cost) private {
        Batch storage batch = _datasets[id].batches[index];
        Cost memory left = Cost(batch.limitMu2 - batch.spentMu2, batch.limitDelta - batch.spentDelta);
        if (cost.mu2 > left.mu2 || cost.delta > left.delta) revert BudgetExceeded(id, index, left, cost);
        batch.spentMu2 += cost.mu2;
        batch.spentDelta += cost.delta;
    }

    function _requireOffered(bytes32 id, address account) private view returns (Dataset storage entry) {
        entry = _requireOwned(id, account);
        if (entry.withdrawn) revert WithdrawnDataset(id);
    }

    function _requireOwned(bytes32 id, address account) private view returns (Dataset storage entry) {
        uint64 provider = _requireRole(account, PROVIDER);
        entry = _datasets[id];
        if (entry.provider == 0) revert UnknownDataset(id);
        if (entry.provider != provider) revert NotDatasetOwner(id, account);
    }
}
